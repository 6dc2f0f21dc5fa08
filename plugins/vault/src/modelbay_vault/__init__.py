"""Secret references into HashiCorp Vault."""
