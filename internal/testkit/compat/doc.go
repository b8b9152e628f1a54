// Package compat checks that programs written against earlier releases keep working. It has
// only tests, which `make compat` runs.
//
// Each release is unpacked from the repository's history and built beside the working tree.
// Apidiff compares their Go packages and griffe their Python packages. Flags, JSON fields,
// metrics and routes are read from the running programs, so internal code may move freely.
// Then clients and daemons of both run jobs together.
package compat
