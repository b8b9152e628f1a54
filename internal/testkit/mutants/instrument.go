package main

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"strings"
)

const runtimePath = "github.com/shuffled-dev/shuffled/internal/testkit/mutants/mutant"

// mutation is one small change. Its id is its place in the list of all, from 1.
type mutation struct {
	name string // the file, the function and the change, so that it outlives edits elsewhere
	line int
}

// instrumenter rewrites one file, so that each of its mutations can be switched on.
type instrumenter struct {
	all    *[]mutation
	info   *types.Info
	file   *token.File
	path   string
	source []byte

	function             string
	seen                 map[string]int
	before, after, stead map[int]string // text to add at an offset, and to put in place of a byte
}

var operators = map[token.Token]struct{ helper, becomes string }{
	token.LSS: {"Less", "<="}, token.LEQ: {"AtMost", "<"}, token.GTR: {"More", ">="}, token.GEQ: {"AtLeast", ">"},
	token.LAND: {"And", "||"}, token.LOR: {"Or", "&&"}, token.ADD: {"Plus", "-"}, token.SUB: {"Minus", "+"},
}

func (in *instrumenter) instrument(f *ast.File) []byte {
	in.seen, in.before, in.after, in.stead = map[string]int{}, map[int]string{}, map[int]string{}, map[int]string{}
	in.after[in.file.Offset(f.Name.End())] = fmt.Sprintf("; import mutant %q", runtimePath)
	for _, d := range f.Decls {
		if fn, ok := d.(*ast.FuncDecl); ok {
			in.function = fn.Name.Name
			ast.PreorderStack(fn.Body, nil, in.visit)
		}
	}
	var out []byte
	for i, b := range in.source {
		out = append(out, in.after[i]+in.before[i]...)
		if text, ok := in.stead[i]; ok {
			out = append(out, text...)
		} else {
			out = append(out, b)
		}
	}
	return append(out, "var _ = mutant.On\n"...)
}

func (in *instrumenter) visit(node ast.Node, stack []ast.Node) bool {
	if e, ok := node.(ast.Expr); ok {
		if in.info.Types[e].Value != nil {
			return false // a constant
		}
		if isCondition(e, stack) {
			in.wrap(e, "mutant.Is(%d, ", ")", "negate "+in.text(e))
		}
	}
	switch n := node.(type) {
	case *ast.BinaryExpr:
		in.binary(n)
	case *ast.AssignStmt:
		if n.Tok != token.DEFINE {
			in.wrap(n, "mutant.Do(%d, func() { ", " })", "drop "+in.text(n))
		}
		if e := n.Rhs[0]; (n.Tok == token.ADD_ASSIGN || n.Tok == token.SUB_ASSIGN) && in.numeric(e) && in.info.Types[e].Value == nil {
			in.wrap(e, "mutant.Signed(%d, ", ")", "reverse "+in.text(n))
		}
	case *ast.IncDecStmt, *ast.ExprStmt:
		if !strings.HasPrefix(in.text(n), "panic(") {
			in.wrap(n, "mutant.Do(%d, func() { ", " })", "drop "+in.text(n))
		}
	case *ast.BranchStmt, *ast.ReturnStmt:
		if r, ok := n.(*ast.ReturnStmt); !ok || len(r.Results) == 0 {
			in.wrap(n, "if !mutant.On(%d) { ", " }", "drop "+in.text(n))
		}
	}
	return true
}

func (in *instrumenter) binary(e *ast.BinaryExpr) {
	op, ok := operators[e.Op]
	if !ok || e.Op == token.ADD && !in.numeric(e) {
		return
	}
	between, end := ",", ")"
	if e.Op == token.LAND || e.Op == token.LOR {
		between, end = ", func() bool { return true &&", " })" // the operand may be on the next line
	}
	at := in.file.Offset(e.OpPos)
	for i := range len(e.Op.String()) {
		in.stead[at+i] = ""
	}
	in.stead[at] = between
	in.wrap(e, "mutant."+op.helper+"(%d, ", end, fmt.Sprintf("%s [%s to %s] %s", tail(in.text(e.X)), e.Op, op.becomes, in.text(e.Y)))
}

// isCondition reports whether e is a comparison, or another of the tests that a branch rests on.
func isCondition(e ast.Expr, stack []ast.Node) bool {
	if b, ok := ast.Unparen(e).(*ast.BinaryExpr); ok {
		return b == e && b.Op.Precedence() == token.EQL.Precedence()
	}
	switch parent := stack[len(stack)-1].(type) {
	case *ast.IfStmt, *ast.ForStmt:
		return true
	case *ast.BinaryExpr:
		return parent.Op == token.LAND || parent.Op == token.LOR
	case *ast.CaseClause:
		s, ok := stack[len(stack)-3].(*ast.SwitchStmt)
		return ok && s.Tag == nil
	}
	return false
}

// wrap adds a mutation, and puts text around n. Outer nodes must come first.
func (in *instrumenter) wrap(n ast.Node, before, after, change string) {
	name := fmt.Sprintf("%s %s: %.90s", in.path, in.function, change)
	if in.seen[name]++; in.seen[name] > 1 {
		name += fmt.Sprintf(" (%d)", in.seen[name])
	}
	*in.all = append(*in.all, mutation{strings.TrimSpace(name), in.file.Line(n.Pos())})
	from, to := in.file.Offset(n.Pos()), in.file.Offset(n.End())
	in.before[from] += fmt.Sprintf(before, len(*in.all))
	in.after[to] = after + in.after[to]
}

func (in *instrumenter) numeric(e ast.Expr) bool {
	t, ok := in.info.TypeOf(e).Underlying().(*types.Basic)
	return ok && t.Info()&types.IsNumeric != 0
}

func (in *instrumenter) text(n ast.Node) string {
	return strings.Join(strings.Fields(string(in.source[in.file.Offset(n.Pos()):in.file.Offset(n.End())])), " ")
}

func tail(s string) string { return s[max(0, len(s)-40):] }
