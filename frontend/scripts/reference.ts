// The API reference. It is a bundle of its own, so that other pages do not load RapiDoc.

// Importing the package defines the element <rapi-doc>.
import "rapidoc";
