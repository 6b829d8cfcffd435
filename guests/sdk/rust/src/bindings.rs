//! The guest's side of `wit/`.
#![allow(unsafe_code, missing_docs, reason = "generated code, which passes pointers across the component ABI")]

wit_bindgen::generate!({
    path: ["../../../wit", "../guest.wit"],
    world: "trimtab:sdk/guest",
    generate_all,
    pub_export_macro: true,
    export_macro_name: "export_reconciler",
});
