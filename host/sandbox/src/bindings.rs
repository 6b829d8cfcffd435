//! The host's side of `wit/`.

wasmtime::component::bindgen!({
    path: "../../wit",
    world: "reconciler",
    imports: { default: async | trappable },
    exports: { default: async },
});
