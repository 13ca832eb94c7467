"""One model request each, over three protocols."""
