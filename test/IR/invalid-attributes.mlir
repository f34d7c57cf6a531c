// RUN: kernelc-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{malformed signature: 'group'}}
kc.kernel @k() attributes {signature = {group = [64, 1]}} {
}

// -----

// expected-error @+1 {{malformed signature: 'kind'}}
kc.kernel @k() attributes {signature = {parameters = [{kind = "pointer"}]}} {
}

// -----

// expected-error @+1 {{malformed signature: 'type'}}
kc.kernel @k() attributes {signature = {parameters = [{type = "f33"}]}} {
}

// -----

// expected-error @+1 {{malformed signature: 'grid'}}
kc.kernel @k() attributes {signature = {grid = [["len", -1]]}} {
}

// -----

// expected-error @+1 {{malformed layout: 'threads'}}
kc.kernel @k() attributes {signature = {}, layout = {threads = 4294967296}} {
}

// -----

// expected-error @+1 {{there is no capability 'subgrups'}}
module attributes {kc.target = #kc.target<"subgrups">} {
}

// -----

// expected-error @+1 {{cannot have the limit}}
module attributes {kc.target = #kc.target<"" {lanes = 4}>} {
}
