"""Finding lesions in a whole image, and outlining them."""
