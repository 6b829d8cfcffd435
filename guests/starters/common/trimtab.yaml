# `trimtab build` writes dist/__NAME__.wasm.
name: __NAME__
language: __LANGUAGE__
__SCRIPT__
