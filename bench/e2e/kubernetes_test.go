package e2e

import (
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"

	apps "k8s.io/api/apps/v1"
	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
)

// manifests are the objects that kustomize makes.
type manifests struct {
	set       *apps.StatefulSet
	service   *core.Service
	configMap *core.ConfigMap
	secret    *core.Secret
}

// kustomize decodes as the API server does, refusing unknown and repeated fields.
func (d deployment) kustomize(t *testing.T) (m manifests) {
	t.Helper()
	scheme := runtime.NewScheme()
	must(t, core.AddToScheme(scheme))
	must(t, apps.AddToScheme(scheme))
	decoder := serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDeserializer()
	for document := range strings.SplitSeq(output(t, string(d), condaProgram(t, "kustomize", "kustomize"), "build"), "\n---\n") {
		object, _, err := decoder.Decode([]byte(document), nil, nil)
		must(t, err)
		switch o := object.(type) {
		case *apps.StatefulSet:
			m.set = o
		case *core.Service:
			m.service = o
		case *core.ConfigMap:
			m.configMap = o
		case *core.Secret:
			m.secret = o
		}
	}
	return m
}

func (m manifests) project(t *testing.T, s sandbox, dir string, volume *core.ProjectedVolumeSource) {
	t.Helper()
	for _, source := range volume.Sources {
		switch {
		case source.ConfigMap != nil && source.ConfigMap.Name == m.configMap.Name:
			for _, item := range source.ConfigMap.Items {
				s.mount(t, path.Join(dir, item.Path), m.configMap.Data[item.Key])
			}
		case source.Secret != nil && source.Secret.Name == m.secret.Name:
			for _, item := range source.Secret.Items {
				s.mount(t, path.Join(dir, item.Path), string(m.secret.Data[item.Key]))
			}
		default:
			t.Fatalf("nothing provides %v", source.String())
		}
	}
}

func TestTheKubernetesManifests(t *testing.T) {
	d, s := newDeployment(t), newSandbox(t)
	m := d.kustomize(t)
	pod := m.set.Spec.Template
	container, data := pod.Spec.Containers[0], ""
	for _, mount := range container.VolumeMounts {
		i := slices.IndexFunc(pod.Spec.Volumes, func(v core.Volume) bool { return v.Name == mount.Name })
		switch {
		case mount.Name == m.set.Spec.VolumeClaimTemplates[0].Name:
			data = mount.MountPath
			s.volume(t, data)
		case i < 0:
			t.Errorf("there is no volume %q", mount.Name)
		case pod.Spec.Volumes[i].Projected != nil:
			m.project(t, s, mount.MountPath, pod.Spec.Volumes[i].Projected)
		}
	}
	client := s.serve(t, d, data, nil, container.Args)

	client.Token = "" // The kubelet has none.
	port := container.Ports[0]
	for _, probe := range []*core.Probe{container.StartupProbe, container.ReadinessProbe, container.LivenessProbe} {
		if _, err := client.Call(t.Context(), http.MethodGet, probe.HTTPGet.Path, ""); err != nil || probe.HTTPGet.Port.String() != port.Name {
			t.Errorf("the probe %v fails: %v", probe.HTTPGet, err)
		}
	}
	if !slices.Contains(container.Args, fmt.Sprint("--listen=:", port.ContainerPort)) || m.service.Spec.Ports[0].TargetPort.String() != port.Name {
		t.Errorf("%v does not lead to %v", m.service.Spec.Ports, container.Args)
	}
	for _, selector := range []labels.Set{m.service.Spec.Selector, m.set.Spec.Selector.MatchLabels} {
		if !selector.AsSelector().Matches(labels.Set(pod.Labels)) {
			t.Errorf("%v does not select the pod", selector)
		}
	}
	if user := fmt.Sprint(*pod.Spec.SecurityContext.RunAsUser, ":", *pod.Spec.SecurityContext.FSGroup); user != d.image(t).user {
		t.Errorf("the pod runs as %s, and the image as %s", user, d.image(t).user)
	}
}
