"""What is known (the model), what is asked (the target) and what is true (the environment)."""
