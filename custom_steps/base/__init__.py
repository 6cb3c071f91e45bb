"""What every step and every model part is built on."""
