package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// listed is what go list says of a package.
type listed struct {
	ImportPath, Dir, Export string
	GoFiles                 []string
	DepOnly                 bool
}

func goCommand(args ...string) ([]byte, error) {
	cmd := exec.Command("go", args...)
	cmd.Stderr = os.Stderr
	return cmd.Output()
}

// build instruments the packages, and compiles their tests and the simulator into dir. It
// leaves the source as it is.
func build(dir string, patterns []string) (all []mutation, err error) {
	out, err := goCommand(append([]string{"list", "-deps", "-export", "-json=ImportPath,Dir,Export,GoFiles,DepOnly"}, patterns...)...)
	if err != nil {
		return nil, err
	}
	files, exports, overlay := token.NewFileSet(), map[string]string{}, map[string]string{}
	config := types.Config{Importer: importer.ForCompiler(files, "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })}
	for d := json.NewDecoder(bytes.NewReader(out)); d.More(); {
		var p listed
		if err := d.Decode(&p); err != nil {
			return nil, err
		}
		if exports[p.ImportPath] = p.Export; p.DepOnly {
			continue
		}
		var trees []*ast.File
		for _, name := range p.GoFiles {
			tree, err := parser.ParseFile(files, filepath.Join(p.Dir, name), nil, 0)
			if err != nil {
				return nil, err
			}
			trees = append(trees, tree)
		}
		info := &types.Info{Types: map[ast.Expr]types.TypeAndValue{}}
		if _, err := config.Check(p.ImportPath, files, trees, info); err != nil {
			return nil, err
		}
		for i, tree := range trees {
			file := files.File(tree.Pos())
			in := instrumenter{all: &all, info: info, file: file, path: filepath.Base(p.Dir) + "/" + p.GoFiles[i]}
			if in.source, err = os.ReadFile(file.Name()); err != nil {
				return nil, err
			}
			overlay[file.Name()] = filepath.Join(dir, fmt.Sprint(len(overlay), ".go"))
			if err := os.WriteFile(overlay[file.Name()], in.instrument(tree), 0o600); err != nil {
				return nil, err
			}
		}
	}
	text, _ := json.Marshal(map[string]any{"Replace": overlay})
	if err := os.WriteFile(filepath.Join(dir, "overlay"), text, 0o600); err != nil {
		return nil, err
	}
	_, err = goCommand(append(strings.Fields("test -c -vet=off -ldflags=-s -o"), append([]string{dir, "-overlay", filepath.Join(dir, "overlay"), simulator}, patterns...)...)...)
	return all, err
}
