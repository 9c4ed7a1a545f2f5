"""Cases from the logs and traces of an agent in use."""
