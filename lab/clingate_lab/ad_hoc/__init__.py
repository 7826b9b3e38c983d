"""The ad hoc head: the tasks that it is fitted and measured on, and its constants."""
