"""The command line. It parses, calls `edge_ilcoc.Bank` and prints."""
