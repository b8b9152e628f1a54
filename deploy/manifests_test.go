// Package deploy tests what needs no container engine or API server. The scripts beside it check the rest.
package deploy

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"
)

func read(t *testing.T, path string) []byte {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

// at returns what is at a dotted path of keys and indexes in a YAML text, or nil.
func at(t *testing.T, text []byte, path string) (node any) {
	t.Helper()
	if err := yaml.Unmarshal(text, &node); err != nil {
		t.Fatal(err)
	}
	for key := range strings.SplitSeq(path, ".") {
		children, _ := node.(map[string]any)
		if list, ok := node.([]any); ok {
			children = map[string]any{}
			for i, item := range list {
				children[fmt.Sprint(i)] = item
			}
		}
		node = children[key]
	}
	return node
}

func TestEachLaunchGivesAllPodsOneNewRunID(t *testing.T) {
	bin := t.TempDir()
	const kubectl = "#!/bin/sh\ncat \"$3/kustomization.yaml\"\n" // of apply -k DIR
	if err := os.WriteFile(filepath.Join(bin, "kubectl"), []byte(kubectl), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
	launch := func() any {
		overlay, err := exec.Command("kubernetes/launch.sh").Output()
		if err != nil {
			t.Fatal(err)
		}
		return at(t, overlay, "commonAnnotations.shuffled-run")
	}
	if first, second := launch(), launch(); first == second {
		t.Errorf("two launches have the run id %v", first)
	}
	for _, job := range []string{"producers", "consumers"} {
		env := fmt.Sprint(at(t, read(t, "kubernetes/"+job+".yaml"), "spec.template.spec.containers.0.env"))
		if !strings.Contains(env, "name:SHUFFLED_RUN valueFrom:map[fieldRef:map[fieldPath:metadata.annotations['shuffled-run']") {
			t.Errorf("%s do not read the run id: %s", job, env)
		}
	}
}

func TestComposeDemandsARunIDForEveryClient(t *testing.T) {
	for _, service := range []string{"producer", "consumer-0", "consumer-1"} {
		if got := at(t, read(t, "compose.yaml"), "services."+service+".environment.SHUFFLED_RUN"); !strings.HasPrefix(fmt.Sprint(got), "${SHUFFLED_RUN:?") {
			t.Errorf("%s has the run id %v", service, got)
		}
	}
}

// A Pending producer's daemon has no address, and recv exits when it has had none for its grace.
func TestConsumersOutwaitPendingProducers(t *testing.T) {
	args, _ := at(t, read(t, "kubernetes/consumers.yaml"), "spec.template.spec.containers.0.args").([]any)
	if !slices.ContainsFunc(args, func(arg any) bool {
		grace, _ := time.ParseDuration(strings.TrimPrefix(fmt.Sprint(arg), "--grace="))
		return grace >= time.Hour
	}) {
		t.Errorf("consumers run with %v", args)
	}
}

func TestTheImageHasAuthoritiesWhereGoLooksForThem(t *testing.T) {
	if !regexp.MustCompile(`(?s)FROM scratch.*\nCOPY \S+ \S+ /etc/ssl/certs/ca-certificates.crt\n`).Match(read(t, "../Dockerfile")) {
		t.Error("the last stage has no bundle")
	}
}

func TestProducersReachTheirDaemonThroughAVolumeThatBothMount(t *testing.T) {
	for file, parts := range map[string][4]string{
		"compose.yaml":              {"services.daemon", "services.producer", "command", "volumes"},
		"kubernetes/producers.yaml": {"spec.template.spec.initContainers.0", "spec.template.spec.containers.0", "args", "volumeMounts"},
	} {
		field := func(container, name string) string { return fmt.Sprint(at(t, read(t, file), container+"."+name)) }
		daemon, producer, args, mounts := parts[0], parts[1], parts[2], parts[3]
		socket := regexp.MustCompile(`--addr=unix:(\S+)`).FindStringSubmatch(field(producer, args))
		if socket == nil || !strings.Contains(field(daemon, args), "--listen=unix:"+socket[1]) {
			t.Fatalf("%s: the daemon has %s, and the producer %s", file, field(daemon, args), field(producer, args))
		}
		for _, container := range []string{daemon, producer} {
			if !strings.Contains(field(container, mounts), filepath.Dir(socket[1])) {
				t.Errorf("%s: %s mounts only %s", file, container, field(container, mounts))
			}
		}
	}
}

func TestStoringDaemonsKeepTheirDirectoryOnAVolumeOfTheirOwn(t *testing.T) {
	_, set, _ := strings.Cut(string(read(t, "kubernetes-stored/daemons.yaml")), "\n---\n")
	field := func(path string) string { return fmt.Sprint(at(t, []byte(set), "spec."+path)) }
	dir := regexp.MustCompile(`--data-dir=(\S+)`).FindStringSubmatch(field("template.spec.containers.0.args"))
	mounts := field("template.spec.containers.0.volumeMounts")
	if dir == nil || !strings.Contains(mounts, fmt.Sprintf("mountPath:%s name:%s]", dir[1], field("volumeClaimTemplates.0.metadata.name"))) {
		t.Errorf("the directory is %v, and the mounts are %s", dir, mounts)
	}
}
