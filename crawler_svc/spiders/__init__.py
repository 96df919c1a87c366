"""What each kind of crawl fetches, and what it makes of the pages."""
