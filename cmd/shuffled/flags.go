package main

import (
	"fmt"
	"os"
	"reflect"
	"strconv"
	"time"

	"github.com/alecthomas/kong"
)

// flagRules are where this command reads flags otherwise than kong does.
var flagRules = []kong.Option{
	kong.KindMapper(reflect.String, kong.MapperFunc(verbatim)),
	kong.KindMapper(reflect.Int, kong.MapperFunc(decimal)),
	kong.TypeMapper(reflect.TypeFor[time.Duration](), kong.MapperFunc(duration)),
	kong.DefaultEnvars("SHUFFLED"), kong.WithBeforeReset(ignoreUnusedVariables), kong.ValueFormatter(helpWithVariable),
}

// verbatim keeps a string's bytes. Kong's own mapper replaces those that are not UTF-8,
// which a file's name may have.
func verbatim(c *kong.DecodeContext, target reflect.Value) error {
	token, err := c.Scan.PopValue("string")
	if err == nil {
		target.SetString(token.String())
	}
	return err
}

// decimal reads 010 as ten, as seq -w and printf %03d mean it. Kong's own mapper reads octal.
func decimal(c *kong.DecodeContext, target reflect.Value) error {
	token, err := c.Scan.PopValue("number")
	if err != nil {
		return err
	}
	n, err := strconv.Atoi(token.String())
	if err != nil {
		return fmt.Errorf("%q is not a whole decimal number that fits in %d bits", token.String(), strconv.IntSize)
	}
	target.SetInt(int64(n))
	return nil
}

// duration names the units, which kong's own mapper does not.
func duration(c *kong.DecodeContext, target reflect.Value) error {
	token, err := c.Scan.PopValue("duration")
	if err != nil {
		return err
	}
	d, err := time.ParseDuration(token.String())
	if err != nil {
		return fmt.Errorf("%q is not a length of time: write it with ms, s, m or h, like 500ms, 1m30s or, for a week, 168h", token.String())
	}
	target.SetInt(int64(d))
	return nil
}

// ignoreUnusedVariables keeps kong from parsing a variable that is empty, or whose flag is
// on the command line. They stay in the environment, for workers.
func ignoreUnusedVariables(c *kong.Context) error {
	if c.Selected() == nil {
		return nil
	}
	for _, flag := range c.Selected().Flags {
		if len(flag.Tag.Envs) > 0 && os.Getenv(flag.Tag.Envs[0]) == "" {
			flag.Tag.Envs = nil
		}
	}
	for _, step := range c.Path {
		if step.Flag != nil {
			step.Flag.Tag.Envs = nil
		}
	}
	return nil
}

// helpWithVariable names a flag's variable even if it is being ignored.
func helpWithVariable(value *kong.Value) string {
	if value.Flag != nil {
		value.Tag.Envs = value.Flag.Envs
	}
	return kong.DefaultHelpValueFormatter(value)
}
