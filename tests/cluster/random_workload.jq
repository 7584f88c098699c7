# Seeded nodes and pods, as manifests that the API server has yet to default. Every choice follows
# from its input, a text that names it.

def hash: reduce (explode[], 1, 2, 3) as $c (17; (. * . + $c * 7919 + 101) % 999983);
def pick($what; $choices): $choices["\(.)/\($what)" | hash % ($choices | length)];
def present: with_entries(select(.value != null and .value != {} and .value != []));

def random_node: {
    apiVersion: "v1", kind: "Node", metadata: {name: ., labels: {case: $case}},
    status: {
        conditions: [{type: "Ready", status: "True"}],
        capacity: ({
            pods: "110",
            cpu: pick("cpu"; ["7", "11500m", "16", "23", "48"]),
            memory: pick("memory"; ["9Gi", "15999Mi", "31G", "64Gi"]),
            "ephemeral-storage": pick("disk"; [null, "19Gi", "77G", "200Gi"]),
            "hugepages-2Mi": pick("pages"; [null, "64Mi", "200Mi"]),
            "example.com/gpu": pick("gpu"; [null, "3", "7"])
        } | present)
    }
};

def random_container: {
    name: ., image: "none",
    resources: {
        (pick("list"; ["requests", "limits"])): ({
            cpu: pick("cpu"; [null, null, "0", "33m", 0.25, "700m"]),
            memory: pick("memory"; [null, null, "0", "50Mi", "0.3Gi", 129e6]),
            "ephemeral-storage": pick("disk"; [null, null, "1Gi", "2500M"])
        } | present)
    }
} * (pick("gpu"; [{resources: {limits: {"example.com/gpu": 1}}}, {}, {}, {}, {}, {}, {}, {}]));

def random_pod: . as $name | {
    apiVersion: "v1", kind: "Pod", metadata: {$name},
    spec: ({
        nodeSelector: {case: $case},
        containers: [range(pick("apps"; [1, 2, 3])) | "\($name)-app\(.)" | random_container],
        initContainers: [range(pick("inits"; [0, 0, 1, 2])) | "\($name)-init\(.)"
            | random_container + ({restartPolicy: pick("kind"; [null, "Always"])} | present)],
        resources: pick("own"; [null, null, null, null,
            {requests: {cpu: "3500m"}}, {limits: {cpu: 4}}, {requests: {memory: "2Gi"}},
            {limits: {memory: "3Gi"}}, {limits: {memory: "3Gi", "hugepages-2Mi": "10Mi"}}])
    } | present)
};
