//! The host's bindings, generated from `wit/`. Imports are async, and any of them can trap to end the run.

wasmtime::component::bindgen!({
    path: "../../wit",
    world: "reconciler",
    imports: { default: async | trappable },
    exports: { default: async },
});
