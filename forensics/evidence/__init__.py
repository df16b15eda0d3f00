"""Who, where and when: the records, indexed."""
