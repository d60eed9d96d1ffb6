"""What the environments on MuJoCo share."""
