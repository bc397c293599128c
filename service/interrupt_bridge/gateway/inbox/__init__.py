"""The inbox: a page in `page/`, which is a client of the API."""
