"""Histological class of breast lesions on ultrasound. The Python interface is `breastus.api`."""
