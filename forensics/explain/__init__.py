"""Turn each merged occurrence into a finding: verdict, numbers, citations and what is missing."""
