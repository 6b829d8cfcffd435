package trimtab

import (
	"encoding/json"
	"errors"
	"fmt"
)

// Error is a failure with a reason. Returned from a run, it becomes a Warning Event on the object.
// Any other error is retried, with the reason "Error".
type Error struct {
	// Reason is one CamelCase word, such as "Forbidden".
	Reason  string
	Message string
	// Terminal says that retrying will not help until something changes.
	Terminal bool
	// Code is the HTTP status of a refusal by the API server or the host, and otherwise 0.
	Code int
	// Details are those of the API server's Status.
	Details json.RawMessage
}

func (e *Error) Error() string { return e.Message }

// Transient returns a failure that is retried with backoff.
func Transient(reason, format string, arguments ...any) error {
	return &Error{Reason: reason, Message: fmt.Sprintf(format, arguments...)}
}

// Terminal returns a failure that is not retried until the object, or something that the run read, changes.
func Terminal(reason, format string, arguments ...any) error {
	return &Error{Reason: reason, Message: fmt.Sprintf(format, arguments...), Terminal: true}
}

// Code returns the HTTP status of the refusal in err, or 0.
func Code(err error) int {
	if refusal := (*Error)(nil); errors.As(err, &refusal) {
		return refusal.Code
	}
	return 0
}
