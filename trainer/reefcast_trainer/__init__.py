"""The workstation's side: reading files, fitting, compiling and evaluating."""
