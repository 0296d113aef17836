"""One module a verb: flags in, one library call, output."""
