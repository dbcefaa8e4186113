"""The application: supervisor, router, worker and the link between them."""
