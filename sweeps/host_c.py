"""The flags with which tests and sweeps compile C: warnings are errors, and sanitizers are on."""

WARNINGS = ["-pedantic", "-Wall", "-Wextra", "-Wshadow", "-Wconversion", "-Werror"]
SANITIZERS = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
STRICT = [*WARNINGS, *SANITIZERS]
