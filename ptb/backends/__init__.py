"""What runs a trained model. Each backend takes and gives NumPy arrays."""
