"""Request and token limits shared through Redis or Valkey."""
