"""The inbox: a page in `page/`, and the routes that it calls."""
