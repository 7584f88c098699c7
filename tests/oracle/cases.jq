# Model-written cases for tests/oracle/record. Each has one node, "a", and a pod.

def object($api; $kind; $name): {apiVersion: $api, $kind, metadata: {$name}};
def stored($kind; $name): object("storage.k8s.io/v1"; $kind; $name);

def case($topic; $name; node; pod; $objects): {
    name: "\($topic)-\($name)", $topic,
    cluster: {apiVersion: "v1", kind: "List", items: ([
        object("v1"; "Node"; "a") | .metadata.labels = {zone: "east", cores: "8"}
        | .status.allocatable = {cpu: "4", pods: "10"} | node] + $objects)},
    pod: (object("v1"; "Pod"; "candidate") | .spec.containers = [{name: "c", image: "none"}] | pod)};

def label_is($key; $operator; $values): {$key, $operator, $values};
def term(expressions): {matchExpressions: [expressions]};
def names(lists): {matchFields: [lists | label_is("metadata.name"; "In"; [.])]};

def placement($name; node; pod): case("placement"; $name; node; pod; []);
def cordon: .spec.unschedulable = true;
def taint($effect): .spec.taints += [{key: "team", value: "data", $effect}];
def tolerate($toleration): .spec.tolerations += [$toleration];
def require(terms):
    .spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms = [terms];
def too_big: .spec.containers[0].resources.requests.cpu = "5";

def volumes($name; $objects): case("binding"; $name; .;
    .spec.volumes = [$objects[] | select(.kind == "PersistentVolumeClaim").metadata.name
                     | {name: ., persistentVolumeClaim: {claimName: .}}]; $objects);
def class($provisioner):
    stored("StorageClass"; "c") + {$provisioner, volumeBindingMode: "WaitForFirstConsumer"};
def static: class("kubernetes.io/no-provisioner");
def claim($name; $size): object("v1"; "PersistentVolumeClaim"; $name) | .status.phase = "Pending"
    | .spec = {storageClassName: "c", accessModes: ["ReadWriteOnce"], resources: {requests: {storage: $size}}};
def volume($name; $size): object("v1"; "PersistentVolume"; $name) | .status.phase = "Available"
    | .spec = {storageClassName: "c", accessModes: ["ReadWriteOnce"], capacity: {storage: $size},
               nfs: {server: "none", path: "/"}};
def in_zone($zone): .spec.nodeAffinity.required.nodeSelectorTerms = [term(label_is("zone"; "In"; [$zone]))];
def bound_in($zone):
    (volume("v"; "1Gi") | in_zone($zone) | .status.phase = "Bound"),
    (claim("x"; "1Gi") | .spec.volumeName = "v" | .status.phase = "Bound"
     | .metadata.annotations["pv.kubernetes.io/bind-completed"] = "yes");
def allow($zone): .allowedTopologies = [{matchLabelExpressions: [{key: "zone", values: [$zone]}]}];

def capacity($name; $figures; claims): volumes("capacity-\($name)"; [
    class("csi.test"), (stored("CSIDriver"; "csi.test") | .spec.storageCapacity = true),
    stored("CSIStorageCapacity"; "a") + {storageClassName: "c", nodeTopology: {}} + $figures, claims])
    | .topic = "capacity";

placement("cordoned"; cordon; .),
placement("cordon-tolerated"; cordon; tolerate({key: "node.kubernetes.io/unschedulable", operator: "Exists"})),
placement("cordon-before-taint"; cordon | taint("NoSchedule"); .),
(("NoSchedule", "NoExecute", "PreferNoSchedule") as $effect | placement("taint-\($effect)"; taint($effect); .)),
({everything: {operator: "Exists"}, key: {key: "team", operator: "Exists"},
  value: {key: "team", value: "data"}, "other-value": {key: "team", value: "web"},
  "no-value": {key: "team"}, "other-effect": {key: "team", operator: "Exists", effect: "NoExecute"}}
 | to_entries[] as $it | placement("tolerates-\($it.key)"; taint("NoSchedule"); tolerate($it.value))),
placement("one-taint-of-two"; taint("NoSchedule") | taint("NoExecute"); tolerate({operator: "Exists", effect: "NoSchedule"})),
placement("default-tolerations"; .spec.taints = [{key: "node.kubernetes.io/unreachable", effect: "NoExecute"}]; .),
placement("taint-before-selector"; taint("NoSchedule"); .spec.nodeSelector.zone = "west"),
placement("selector"; .; .spec.nodeSelector.zone = "east"),
placement("selector-before-resources"; .; .spec.nodeSelector.zone = "west" | too_big),
placement("selector-empty-value"; .; .spec.nodeSelector.absent = ""),
((["zone", "In", ["west", "east"]], ["zone", "NotIn", ["east"]], ["absent", "NotIn", ["east"]],
  ["absent", "Exists"], ["absent", "DoesNotExist"], ["cores", "Gt", ["7"]], ["cores", "Gt", ["8"]],
  ["cores", "Lt", ["10"]], ["zone", "Lt", ["10"]])
 as $it | placement($it | flatten | join("-"); .; require(term(label_is($it[0]; $it[1]; $it[2]))))),
placement("either-term"; .; require(term(label_is("absent"; "Exists"; null)), term(label_is("zone"; "Exists"; null)))),
placement("both-expressions"; .; require(term(label_is("absent", "zone"; "Exists"; null)))),
placement("empty-term"; .; require({})),
placement("selector-and-affinity"; .; .spec.nodeSelector.zone = "west" | require(names("a"))),
placement("named"; .; require(names("b"), names("a"))),
placement("not-named"; cordon; require(names("b"))),
placement("names-conflict"; .; require(names("a", "b"))),
placement("name-excluded"; .; require({matchFields: [label_is("metadata.name"; "NotIn"; ["a"])]})),

volumes("unknown-class"; [claim("x"; "1Gi")]),
volumes("bound-here"; [bound_in("east")]),
volumes("bound-elsewhere"; [bound_in("west")]),
volumes("bound-elsewhere-and-no-volume"; [bound_in("west"), static, claim("z"; "1Gi")]),
volumes("topology-allowed"; [(class("csi.test") | allow("east")), claim("x"; "1Gi")]),
volumes("topology-not-allowed"; [(class("csi.test") | allow("west")), claim("x"; "1Gi")]),
({"free": volume("v"; "2Gi"), "too-small": volume("v"; "1Gi"),
  "elsewhere": (volume("v"; "2Gi") | in_zone("west")),
  "other-class": (volume("v"; "2Gi") | .spec.storageClassName = "d"),
  "read-only": (volume("v"; "2Gi") | .spec.accessModes = ["ReadOnlyMany"]),
  "released": (volume("v"; "2Gi") | .status.phase = "Released"),
  "reserved": (volume("v"; "2Gi") | .spec.claimRef = {namespace: "default", name: "x"}),
  "reserved-for-another": (volume("v"; "2Gi") | .spec.claimRef = {namespace: "default", name: "z"})}
 | to_entries[] | volumes("volume-\(.key)"; [static, .value, claim("x"; "2Gi")])),
volumes("one-volume-two-claims"; [static, volume("v"; "9Gi"), claim("x", "z"; "1Gi")]),
volumes("smallest-volume-first"; [static, volume("v"; "9Gi"), volume("w"; "2Gi"), claim("x"; "5Gi"), claim("z"; "1Gi")]),

capacity("at"; {capacity: "100Gi"}; claim("x"; "100Gi")),
capacity("over"; {capacity: "100Gi"}; claim("x"; "101Gi")),
capacity("not-summed"; {capacity: "100Gi"}; claim("x", "z"; "60Gi")),
capacity("largest-volume"; {capacity: "100Gi", maximumVolumeSize: "10Gi"}; claim("x"; "11Gi")),
capacity("elsewhere"; {capacity: "100Gi", nodeTopology: {matchLabels: {zone: "west"}}}; claim("x"; "1Gi")),
capacity("free-volume"; {capacity: "1Gi"}; volume("v"; "9Gi"), claim("x"; "9Gi"))
