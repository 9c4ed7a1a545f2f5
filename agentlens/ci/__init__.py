"""Publishing a verdict: comments and check runs on GitHub and GitLab, and the steps of the action."""
