package trimtab

import (
	"maps"
	"slices"

	types "go.bytecodealliance.org/pkg/wit/types"

	http "trimtab.dev/sdk/internal/wit/trimtab_reconciler_http"
)

// Request is an HTTP request.
type Request struct {
	Method, URL string
	Header      map[string]string
	Body        []byte
}

// Response is a whole HTTP response. The names of its headers are in lower case.
type Response struct {
	Status          int
	Header, Trailer map[string][]string
	Body            []byte
}

// HTTP sends one request. Any status is a response, and a redirect is not followed.
func (*Context) HTTP(request Request, options ...Option) (*Response, error) {
	sent := http.Request{Method: valid(request.Method), Url: valid(request.URL), Body: request.Body}
	// In order, so that a recording replays.
	for _, name := range slices.Sorted(maps.Keys(request.Header)) {
		sent.Headers = append(sent.Headers, types.Tuple2[string, string]{F0: valid(name), F1: valid(request.Header[name])})
	}
	response, err := answer(http.Send(sent, encodeOptions(options)))
	if err != nil {
		return nil, err
	}
	return &Response{int(response.Status), byName(response.Headers), byName(response.Trailers), response.Body}, nil
}

func byName(headers http.Headers) map[string][]string {
	all := map[string][]string{}
	for _, header := range headers {
		all[header.F0] = append(all[header.F0], header.F1)
	}
	return all
}
