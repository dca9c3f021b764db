"""`solve`, and what is not one local rule."""
