"""Learners that replay past steps."""
