"""What a vendor's change of format does to an application. Run `python -m examples.drift_lab`."""
