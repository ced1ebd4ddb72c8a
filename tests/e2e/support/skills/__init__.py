"""Making and installing skills, and the servers that an install talks to."""
