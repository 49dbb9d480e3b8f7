"""The versions of stored files, and all that keeps the files of earlier releases readable."""
