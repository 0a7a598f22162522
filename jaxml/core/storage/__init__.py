"""Where rows live, if not in one array on one device. Only `core.rows` reads them."""
