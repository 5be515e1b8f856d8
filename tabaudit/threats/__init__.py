"""The harms that an audit looks for. Each turns a game into a finding."""
