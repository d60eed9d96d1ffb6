"""What several generators are built from: sampling, walks, stores of states, success rates."""
