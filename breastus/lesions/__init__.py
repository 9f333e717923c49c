"""A lesion in its image: its region and its shape."""
