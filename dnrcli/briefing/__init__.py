"""An analyst's commands: feeds, topics, stories, the profile and the page."""
