module example.org/__NAME__

go 1.25

require trimtab.dev/sdk v0.0.0

require go.bytecodealliance.org/pkg v0.2.3 // indirect

replace trimtab.dev/sdk => ./sdk
