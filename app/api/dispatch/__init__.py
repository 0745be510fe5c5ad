"""Takes a request from the router to the place where its job runs, and its reply back."""
