"""Controls that know nothing of a viewer: layouts, fields, forms and tables."""
