"""A trained model's answers for new lesions."""
