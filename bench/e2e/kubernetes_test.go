package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"

	apps "k8s.io/api/apps/v1"
	core "k8s.io/api/core/v1"
	networking "k8s.io/api/networking/v1"
	policy "k8s.io/api/policy/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
)

// manifests are the objects that kustomize makes.
type manifests []runtime.Object

// kustomize decodes as the API server does, refusing unknown and repeated fields.
func (d deployment) kustomize(t *testing.T) (m manifests) {
	t.Helper()
	scheme := runtime.NewScheme()
	must(t, errors.Join(core.AddToScheme(scheme), apps.AddToScheme(scheme), networking.AddToScheme(scheme), policy.AddToScheme(scheme)))
	decoder := serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDeserializer()
	for document := range strings.SplitSeq(output(t, string(d), condaProgram(t, "kustomize", "kustomize"), "build"), "\n---\n") {
		object, _, err := decoder.Decode([]byte(document), nil, nil)
		must(t, err)
		m = append(m, object)
	}
	return m
}

func objectNamed[Kind meta.Object](t *testing.T, m manifests, name string) Kind {
	t.Helper()
	i := slices.IndexFunc(m, func(object runtime.Object) bool {
		o, ok := object.(Kind)
		return ok && o.GetName() == name
	})
	if i < 0 {
		t.Fatalf("there is no %T called %q", *new(Kind), name)
	}
	return m[i].(Kind)
}

// sandbox has what a pod's container mounts, with edit applied to each file. It also returns where a claimed volume is.
func (m manifests) sandbox(t *testing.T, pod core.PodSpec, claims []core.PersistentVolumeClaim, edit func(string) string) (s sandbox, claimed string) {
	t.Helper()
	s = newSandbox(t)
	for _, mount := range pod.Containers[0].VolumeMounts {
		i := slices.IndexFunc(pod.Volumes, func(v core.Volume) bool { return v.Name == mount.Name })
		switch {
		case len(claims) > 0 && mount.Name == claims[0].Name:
			claimed = mount.MountPath
			s.volume(t, claimed)
		case i < 0:
			t.Errorf("there is no volume %q", mount.Name)
		case pod.Volumes[i].Projected != nil:
			for name, content := range m.projected(t, pod.Volumes[i].Projected) {
				s.mount(t, path.Join(mount.MountPath, name), edit(content))
			}
		}
	}
	return s, claimed
}

func (m manifests) projected(t *testing.T, volume *core.ProjectedVolumeSource) map[string]string {
	t.Helper()
	files := map[string]string{}
	for _, source := range volume.Sources {
		if source.ConfigMap != nil {
			for _, item := range source.ConfigMap.Items {
				files[item.Path] = objectNamed[*core.ConfigMap](t, m, source.ConfigMap.Name).Data[item.Key]
			}
			continue
		}
		for _, item := range source.Secret.Items {
			files[item.Path] = string(objectNamed[*core.Secret](t, m, source.Secret.Name).Data[item.Key])
		}
	}
	return files
}

func TestTheKubernetesManifests(t *testing.T) {
	d := newDeployment(t)
	m := d.kustomize(t)
	set, service := objectNamed[*apps.StatefulSet](t, m, "rollcall"), objectNamed[*core.Service](t, m, "rollcall")
	pod := set.Spec.Template
	container := pod.Spec.Containers[0]
	s, data := m.sandbox(t, pod.Spec, set.Spec.VolumeClaimTemplates, strings.Clone)
	client := s.serve(t, d, data, nil, container.Args)

	client.Token = "" // The kubelet has none.
	port := container.Ports[0]
	for _, probe := range []*core.Probe{container.StartupProbe, container.ReadinessProbe, container.LivenessProbe} {
		if _, err := client.Call(t.Context(), http.MethodGet, probe.HTTPGet.Path, ""); err != nil || probe.HTTPGet.Port.String() != port.Name {
			t.Errorf("the probe %v fails: %v", probe.HTTPGet, err)
		}
	}
	if !slices.Contains(container.Args, fmt.Sprint("--listen=:", port.ContainerPort)) || service.Spec.Ports[0].TargetPort.String() != port.Name {
		t.Errorf("%v does not lead to %v", service.Spec.Ports, container.Args)
	}
	for _, selector := range []labels.Set{service.Spec.Selector, set.Spec.Selector.MatchLabels} {
		if !selector.AsSelector().Matches(labels.Set(pod.Labels)) {
			t.Errorf("%v does not select the pod", selector)
		}
	}
	if user := fmt.Sprint(*pod.Spec.SecurityContext.RunAsUser, ":", *pod.Spec.SecurityContext.FSGroup); user != d.image(t).user {
		t.Errorf("the pod runs as %s, and the image as %s", user, d.image(t).user)
	}
}
