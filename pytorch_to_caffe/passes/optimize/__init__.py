"""Small passes that make a graph leaner, and keep its values. ``targets.fitting`` orders them."""
