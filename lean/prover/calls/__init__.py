"""The methods of `Server`, grouped by subject."""
