"""Results for people: the terminal summary, the model card and the HTML page."""
